"""Reading a window of frames with a GRU."""

import torch
from torch import Tensor, nn


def valid_first(windows: Tensor, lengths: Tensor) -> Tensor:
    """Move the last `lengths` [B] frames of `windows` [B, H, F] to the front. The last repeats."""
    horizon = windows.shape[1]
    places = torch.arange(horizon, device=windows.device) + (horizon - lengths)[:, None]
    rows = torch.arange(windows.shape[0], device=windows.device)[:, None]
    return windows[rows, places.clamp(max=horizon - 1)]


class WindowEncoder(nn.Module):
    """The GRU's state after the first `lengths` frames: what follows them changes nothing."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, width, batch_first=True)

    def forward(self, windows: Tensor, lengths: Tensor) -> Tensor:
        # cuDNN's GRU has no second derivative. Only a gradient penalty asks for the input's first.
        enabled = torch.backends.cudnn.enabled
        penalised = windows.is_cuda and windows.requires_grad
        if penalised:
            torch.backends.cudnn.enabled = False
        try:
            states, _ = self.gru(windows)
        finally:
            if penalised:
                torch.backends.cudnn.enabled = enabled
        return states.gather(1, (lengths - 1)[:, None, None].expand(-1, 1, states.shape[2]))[:, 0]
