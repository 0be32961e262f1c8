"""A folder of labelled videos: surveyed without decoding, then decoded once into the cache."""
