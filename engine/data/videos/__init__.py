"""A folder of labelled videos: indexed without decoding, then decoded once into the cache."""
