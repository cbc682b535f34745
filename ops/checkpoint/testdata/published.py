"""Writes the folders beside it as transformers, timm and safetensors publish models, and the values that those hold as expected.json.

With the path of a file it prints what Python's safetensors reads there.
"""

import json
import pathlib
import sys

import torch
from safetensors import safe_open
from safetensors.torch import save_model

if len(sys.argv) > 1:
    with safe_open(sys.argv[1], "pt") as file:
        print(json.dumps({name: [str(t.dtype), list(t.shape), t.double().flatten().tolist()] for name in file.keys() for t in [file.get_tensor(name)]}))
    sys.exit()

import timm
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(1)
expected = {}


def note(folder, model, *names):
    expected[folder] = {name: {"Shape": list(t.shape), "Values": t.double().flatten().tolist()} for name in names for t in [model.state_dict()[name]]}


def gpt(dtype):
    return GPT2LMHeadModel(GPT2Config(vocab_size=12, n_positions=6, n_embd=4, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)).to(dtype)


names = "transformer.wte.weight", "transformer.h.0.attn.c_attn.weight", "transformer.h.0.mlp.c_proj.weight", "lm_head.weight"
for folder, dtype, shard in ("sharded", torch.bfloat16, 300), ("half", torch.float16, "1GB"):
    (model := gpt(dtype)).save_pretrained(folder, max_shard_size=shard)
    note(folder, model, *names)

pathlib.Path("tied").mkdir(exist_ok=True)
save_model(model := gpt(torch.float32), "tied/weights.safetensors")
note("tied", model, *names)

model = timm.models.ResNet(timm.models.resnet.BasicBlock, (1, 1, 1, 1), channels=(2, 2, 2, 2), stem_width=2, stem_type="deep", num_classes=3)
model(torch.randn(2, 3, 32, 32))
model.pretrained_cfg = {"architecture": "resnet", "num_classes": 3}
timm.models.save_for_hf(model, "timm", safe_serialization=True)
note("timm", model, "conv1.0.weight", "bn1.weight", "bn1.running_mean", "bn1.running_var", "bn1.num_batches_tracked", "fc.weight")

for other in pathlib.Path().glob("*/*config.json"):
    other.unlink()
pathlib.Path("expected.json").write_text(json.dumps(expected) + "\n")
