"""Training speed: hsx, its two baselines, and the races between them."""
