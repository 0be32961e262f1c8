"""Augmentation of whole batches on the device, from draws that are made on the host."""

from engine.training.augment.augmenter import Augmenter
from engine.training.augment.draws import draw_augmentation
from engine.training.augment.preprocessor import PixelStatistics, Preprocessor

__all__ = ["Augmenter", "PixelStatistics", "Preprocessor", "draw_augmentation"]
