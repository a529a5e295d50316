"""The attention mechanisms. Each works alone, and knows no store."""

from biomem._results import Mode
from biomem.attention._cache import ContextCache
from biomem.attention._chunking import Group, SemanticChunker
from biomem.attention._decay import Decay, Tier
from biomem.attention._gradient import Gradient
from biomem.attention._habituation import Habituation
from biomem.attention._importance import Importance
from biomem.attention._modes import Detection, ModeDetector
from biomem.attention._spotlight import Spotlight
from biomem.attention._topic import Crystal
from biomem.attention._working_memory import Heat, WorkingMemory

__all__ = [
    "ContextCache",
    "Crystal",
    "Decay",
    "Detection",
    "Gradient",
    "Group",
    "Habituation",
    "Heat",
    "Importance",
    "Mode",
    "ModeDetector",
    "SemanticChunker",
    "Spotlight",
    "Tier",
    "WorkingMemory",
]
