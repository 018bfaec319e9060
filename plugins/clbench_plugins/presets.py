"""Presets that several strategies share."""

PAPER_PRESETS = {"paper": {"backbone": "torchvision:vit_l_16.IMAGENET1K_V1"}}
"""The backbone of the AEF-OCL paper's Table I."""
