"""The salience network, which finds the voice and the lead in mono audio. The melody network extends it."""

from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
from torch import nn
from torch.nn import functional

from humdex.melody.line import MIN_HARMONIC_PITCH
from humdex.pitch.network_input import (
    BINS_PER_SEMITONE,
    FRAMES_PER_STEP,
    OCTAVE_BINS,
    PITCH_BINS,
    SPECTRUM_BINS,
    get_harmonic_bin,
)
from training.models.onnx_export import export_network

# The harmonics that each pitch bin reads from each spectrum. Half-integers distinguish the octave below.
HARMONICS = ((0.5, 1.5, 2.5, *range(1, 13)), *[range(1, 9)] * FRAMES_PER_STEP)
BIN_PITCHES = MIN_HARMONIC_PITCH + torch.arange(PITCH_BINS) / BINS_PER_SEMITONE
# These two normalize a bin's pitch to the value range of the spectra.
CENTER_PITCH = 66
PITCH_SCALE = 20
# The widest that 3 ms of CPU time per second of audio allows. ONNX Runtime is fastest at multiples of 8.
INPUT_CHANNELS = 32
FINE_CHANNELS = 16
COARSE_CHANNELS = 48
GLOBAL_CHANNELS = 64
COARSE_STRIDE = (2, 4)  # Steps and bins.
COARSE_OCTAVE_BINS = OCTAVE_BINS // COARSE_STRIDE[1]
LINE_COUNT = 2
# Both set by judgement.
LABEL_WIDTH_SEMITONES = 0.3
LINE_LOSS_WEIGHTS = torch.tensor([[1.0], [0.6]])


def build_convolution(
    in_channels: int,
    out_channels: int,
    kernel_size: tuple[int, int],
    dilation: tuple[int, int] = (1, 1),
    *,
    bias: bool = True,
) -> nn.Conv2d:
    """Build a size-preserving 2-D convolution."""
    padding = tuple(width // 2 * spacing for width, spacing in zip(kernel_size, dilation, strict=True))
    return nn.Conv2d(in_channels, out_channels, kernel_size, padding=padding, dilation=dilation, bias=bias)


def build_conv_block(
    in_channels: int, out_channels: int, kernel_size: tuple[int, int], dilation: tuple[int, int] = (1, 1)
) -> nn.Module:
    """Build a size-preserving 2-D convolution, followed by batch normalization and ReLU."""
    convolution = build_convolution(in_channels, out_channels, kernel_size, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


class ResidualStack(nn.ModuleList):  # type: ignore[misc]
    """One convolution block with a residual connection for each of `dilations`."""

    def __init__(self, channel_count: int, kernel_size: tuple[int, int], *dilations: tuple[int, int]) -> None:
        super().__init__(
            build_conv_block(channel_count, channel_count, kernel_size, dilation) for dilation in dilations
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Transform `features`, shape (batch, channels, steps, bins), to the same shape."""
        for block in self:
            features = features + block(features)
        return features


class SalienceNetwork(nn.Module):  # type: ignore[misc]
    """A convolutional network with three scales.

    The fine scale detects harmonic series and their movement. The coarse scale tracks them over half a second
    and compares octaves. The global scale pools all pitches and detects voicing.
    """

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            build_conv_block(sum(map(len, HARMONICS)) + 1, INPUT_CHANNELS, (1, 3)),
            build_conv_block(INPUT_CHANNELS, FINE_CHANNELS, (3, 3)),
            ResidualStack(FINE_CHANNELS, (3, 3), (1, 1)),
        )
        self.coarse = nn.Sequential(
            nn.Conv2d(FINE_CHANNELS, COARSE_CHANNELS, COARSE_STRIDE, COARSE_STRIDE, bias=False),
            nn.BatchNorm2d(COARSE_CHANNELS),
            nn.ReLU(inplace=True),
            ResidualStack(COARSE_CHANNELS, (3, 3), (1, 1), (2, COARSE_OCTAVE_BINS)),
        )
        self.global_context = nn.Sequential(
            build_conv_block(2 * COARSE_CHANNELS, GLOBAL_CHANNELS, (1, 1)),
            ResidualStack(GLOBAL_CHANNELS, (3, 1), (1, 1), (2, 1), (4, 1)),
        )
        self.global_to_coarse = nn.Conv2d(GLOBAL_CHANNELS, COARSE_CHANNELS, 1)
        self.coarse_decoder = ResidualStack(COARSE_CHANNELS, (3, 3), (4, 1))
        self.coarse_to_fine = nn.Conv2d(COARSE_CHANNELS, FINE_CHANNELS, 1)
        self.silence_head = nn.Conv2d(GLOBAL_CHANNELS, LINE_COUNT * FRAMES_PER_STEP, 1)
        self.fine_decoder = build_conv_block(FINE_CHANNELS, FINE_CHANNELS, (3, 3))
        self.pitch_head = nn.Conv2d(FINE_CHANNELS, LINE_COUNT * FRAMES_PER_STEP, (1, 3), padding=(0, 1))

    def forward(self, spectra: torch.Tensor) -> torch.Tensor:
        """Map `spectra`, shape (batch, steps, spectra, bins), to logits. The step count must be even.

        The logits have shape (batch, voice or lead, frames, 1 + `PITCH_BINS`). Class 0 is silence.
        """
        fine = self.fine(stack_harmonics(spectra, HARMONICS))
        coarse = self.coarse(fine)
        context = self.compute_context(coarse)
        coarse = self.coarse_decoder(coarse + self.global_to_coarse(context))
        fine = fine + functional.interpolate(self.coarse_to_fine(coarse), scale_factor=COARSE_STRIDE)
        silence = functional.interpolate(self.silence_head(context), scale_factor=(COARSE_STRIDE[0], 1))
        logits = torch.cat([silence, self.pitch_head(self.fine_decoder(fine))], 3)
        logits_by_line = logits.reshape(len(logits), LINE_COUNT, FRAMES_PER_STEP, -1, 1 + PITCH_BINS)
        return logits_by_line.transpose(2, 3).flatten(2, 3)

    def compute_context(self, coarse: torch.Tensor) -> torch.Tensor:
        """Return the global scale's features for the `coarse` ones, which it pools over all bins."""
        return self.global_context(torch.cat([coarse.amax(3, keepdim=True), coarse.mean(3, keepdim=True)], 1))


def stack_harmonics(spectra: torch.Tensor, harmonics_by_spectrum: Sequence[Sequence[float]]) -> torch.Tensor:
    """Return one channel per harmonic of `spectra`, shifted to its fundamental, and one of the bin pitch."""
    channels = [
        spectra[:, :, spectrum_index, first_bin : first_bin + PITCH_BINS]
        for spectrum_index, harmonics in enumerate(harmonics_by_spectrum)
        for first_bin in map(get_harmonic_bin, harmonics)
    ]
    channels.append(0 * channels[0] + (BIN_PITCHES - CENTER_PITCH) / PITCH_SCALE)
    return torch.stack(channels, 1).contiguous(memory_format=torch.channels_last)


def encode_pitch(pitch: torch.Tensor, width_semitones: float = LABEL_WIDTH_SEMITONES) -> torch.Tensor:
    """Return class weights with a peak of 1: a Gaussian around `pitch`, silence for 0, and none for NaN."""
    distance = (pitch.nan_to_num(0)[..., None] - BIN_PITCHES) / width_semitones
    gaussian = torch.exp(-0.5 * distance.square().clamp(max=50))  # Smaller values would be slow subnormals.
    return torch.cat([(pitch == 0)[..., None], gaussian], -1)


def compute_salience_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Return the cross-entropy of `logits` against Gaussian-blurred `labels`, shape (batch, 2, frames).

    A frame whose pitch is unknown or out of range contributes no loss.
    """
    targets = functional.normalize(encode_pitch(labels), 1, 3, 1e-3)
    return -((targets * logits.log_softmax(3)).sum(3) * LINE_LOSS_WEIGHTS).mean()


def export_salience_network(network: SalienceNetwork, output_path: Path) -> None:
    """Write `network`, followed by a softmax, to the ONNX file `output_path`."""
    example_input = torch.zeros(1, COARSE_STRIDE[0], len(HARMONICS), SPECTRUM_BINS)
    export_network(nn.Sequential(network, nn.Softmax(3)), example_input, output_path, dynamic_axes=(1,))


def load_salience_network(path: Path) -> SalienceNetwork:
    """Load the ONNX file at `path`, in which batch normalization is folded into the convolutions.

    The network declares its convolutions in the order in which they run, which is the order in the file.
    """
    graph, network = onnx.load(path).graph, SalienceNetwork()
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = (node for node in graph.node if node.op_type == "Conv")
    layers = (layer for layer in network.modules() if isinstance(layer, nn.Conv2d))
    for node, layer in zip(nodes, layers, strict=True):
        layer.weight, layer.bias = (nn.Parameter(torch.tensor(arrays[name])) for name in node.input[1:])
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.BatchNorm2d):
            network.set_submodule(name, nn.Identity())
    return network
