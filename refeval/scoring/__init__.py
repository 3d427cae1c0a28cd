"""From rows to a Run: join, measure, check, summarise, gate, compare, store."""
