"""The additive classifier: terms chosen from a raw table, with a learned scale for each."""
