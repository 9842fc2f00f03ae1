"""Rescoring: replaces each candidate's DTW cost with a cost from its melody's HMM."""

from functools import cache

import numpy as np

from humdex.audio.synthesis import synthesize_contour
from humdex.match.candidates import Alignments
from humdex.match.hits import Hum
from humdex.match.hmm import models
from humdex.match.hmm.features import Features, extract_features
from humdex.match.hmm.models import AlignedSpan
from humdex.match.hmm.variants import HUM_VARIANT, PLAIN_VARIANT, RECORDING_VARIANT, Variant
from humdex.match.strategy import StoredLine, StoredLineReader
from humdex.melody.codec import decode_melody
from humdex.melody.line import AnalysedContour, Contour, Notes
from humdex.pitch.harmonic_sums import HarmonicAnalyzer
from humdex.pitch.hum import HUM_RATE_HZ, Take

_MAX_OTHER_HUMS = 15  # Bounds the training time.
# A variant with more features has a wider spread of likelihood ratios, so without scaling its wrong songs
# would rank first. Tuned on a library of ring tones and analyzed recordings, with the tuning singers' hums
# and MIR-1K's solo voices as queries.
_SCALE_POWER = 0.4


def rescore_candidates(
    read_lines: StoredLineReader,
    take: Take,
    hum: Hum,
    alignments: Alignments,
    *,
    variant: Variant | None = None,
) -> Alignments:
    """Return `alignments` with costs that are negated, scaled HMM log likelihood ratios of `hum`.

    `take` supplies the audio for harmonic sums. If `variant` is None, each line uses the variant for its
    kind.
    """

    @cache
    def get_hum_features(variant: Variant) -> tuple[Features, float]:
        melody = hum.contour
        if variant.harmonics:
            analyser = HarmonicAnalyzer(HUM_RATE_HZ)
            analyser.add_samples(
                take(HUM_RATE_HZ) if callable(take) else synthesize_contour(melody, HUM_RATE_HZ)
            )
            melody = analyser.annotate_contour(melody, with_beats=False)
        features = extract_features(melody, quantized=variant.quantized)
        return features, models.compute_background_log_likelihood(features, variant)

    lines_by_id = {line.line_id: line for line in read_lines(alignments.line_id.tolist())}
    # A song may just have been removed.
    alignments = alignments.select_rows(np.flatnonzero(np.isin(alignments.line_id, list(lines_by_id))))
    hum_lines = [line for line in lines_by_id.values() if line.is_hum]
    costs = []
    for line_id, span in zip(alignments.line_id.tolist(), alignments.span.tolist(), strict=True):
        line, aligned_span = lines_by_id[line_id], AlignedSpan(*span)
        melody = decode_melody(line.blob)
        line_variant = variant or _select_variant(line, melody)
        other_hums = [other for other in hum_lines if other.song_key == line.song_key and other != line]
        if line_variant.mixtures and line.is_hum and other_hums:
            model = models.train_model(line, tuple(other_hums[:_MAX_OTHER_HUMS]), line_variant)
        else:
            model = models.build_sparse_model(
                melody, line_variant, start_s=aligned_span.start_s, end_s=aligned_span.end_s
            )
        features, background = get_hum_features(line_variant)
        log_ratio = (
            models.compute_frame_log_likelihood(model, features, aligned_span, line_variant) - background
        )
        costs.append(-log_ratio / (-background) ** _SCALE_POWER)
    return alignments._replace(cost=np.array(costs, np.float32))


def _select_variant(line: StoredLine, melody: Notes | Contour) -> Variant:
    """Return the variant for the kind of `line`, whose decoded content is `melody`."""
    if isinstance(melody, AnalysedContour):
        return RECORDING_VARIANT
    return HUM_VARIANT if line.is_hum else PLAIN_VARIANT
