"""RefCOCO, asked as EvalScope asks it."""
