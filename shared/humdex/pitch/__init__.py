"""Pitch tracking and note segmentation.

The wavelet paper is Jeon, Ma and Cheng, "An efficient signal-matching approach to melody indexing and search
using continuous pitch contours and wavelets" (ISMIR 2009). The HMM paper is Schuller, Rigoll and Lang,
"HMM-based music retrieval using stereophonic feature information and framelength adaptation" (ICME 2003).
A number whose comment names no source or data was set by judgement.
"""

SILENCE_DB = -100.0  # the floor of every level, below the quantization noise of 16-bit audio
