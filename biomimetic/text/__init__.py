"""Text on its own: sentences, words, tokens, dates and identifiers. Strings in, strings out."""
