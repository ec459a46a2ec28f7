"""Log-probabilities from the PyTorch model."""

import numpy as np
import torch
from lathe_distill.corpus import collate


def batch_of(*examples):
    return collate([np.array(each, np.int32) for each in examples], torch.device("cpu"))


@torch.no_grad()
def log_probabilities(model, tokens):
    batch = batch_of(tokens)
    return model(batch).logits.log_softmax(-1).gather(1, batch.targets[:, None])[:, 0].tolist()
