"""Writes the folder pretrained, a tiny GPT-2 with its tokenizer as transformers saves them, and what transformers makes of a prompt."""

import json
import pathlib

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import GPT2Config, GPT2LMHeadModel

PROMPT = "één, twee's  drie;\n4 vier"
torch.manual_seed(3)
tokenizer = ByteLevelBPETokenizer()
tokenizer.train_from_iterator(["één, twee, drie; vier, vijf.\n"] * 4, vocab_size=270)
config = GPT2Config(vocab_size=270, n_positions=32, n_embd=8, n_layer=2, n_head=2, initializer_range=0.5, bos_token_id=None, eos_token_id=None)
model = GPT2LMHeadModel(config).eval()
with torch.no_grad():
    for weight in model.parameters():
        weight += torch.randn_like(weight) / 4
model.half().save_pretrained("pretrained")
tokenizer.save("pretrained/tokenizer.json", pretty=False)
pathlib.Path("pretrained/generation_config.json").unlink()

ids = tokenizer.encode(PROMPT).ids
likeliest = model.float().generate(torch.tensor([ids]), max_new_tokens=12, do_sample=False)[0].tolist()
pathlib.Path("expected.json").write_text(json.dumps({"Prompt": PROMPT, "Tokens": ids, "Likeliest": likeliest}) + "\n")
