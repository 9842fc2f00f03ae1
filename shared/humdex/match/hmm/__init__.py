"""The HMM matcher of Schuller, Rigoll and Lang. It is imported only when an HMM method is selected.

See their "HMM-based music retrieval using stereophonic feature information and framelength adaptation" (ICME
2003). The paper gives few parameter values. benchmarks/hmm_ablation.py compares the variants, and the
other values are heuristic.
"""
