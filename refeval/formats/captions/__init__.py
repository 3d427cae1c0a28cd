"""The words of captions: tokenizers, and the word lists that METEOR needs."""
