"""From rows to a Run: join, measure, summarise, gate, store."""
