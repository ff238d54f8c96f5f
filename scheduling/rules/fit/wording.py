from scheduling.rules.words import listed

__all__ = ["listed"]
