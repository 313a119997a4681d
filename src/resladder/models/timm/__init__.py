"""Pretrained nets from timm."""
