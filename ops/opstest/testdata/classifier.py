"""Writes classifier.safetensors: a small model of PyTorch's, with an input, its results and its gradients."""

import torch
import torch.nn.functional as F
from safetensors.torch import save_file

torch.manual_seed(1)
model = torch.nn.ModuleDict({"first": torch.nn.Linear(4, 6), "norm": torch.nn.LayerNorm(6), "last": torch.nn.Linear(6, 3)}).eval()
x, labels = torch.randn(8, 4), torch.randint(3, (8,))

hidden = F.gelu(model.norm(model.first(x)))
loss = F.cross_entropy(model.last(hidden), labels)
loss.backward()

tensors = model.state_dict() | {"x": x, "labels": labels, "hidden": hidden, "output.0": loss}
tensors |= {f"{name}.grad": weight.grad for name, weight in model.named_parameters()}
save_file(tensors, "classifier.safetensors")
