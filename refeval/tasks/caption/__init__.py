"""Captions and generated referring expressions, with the numbers of pycocoevalcap."""
