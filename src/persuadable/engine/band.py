from dataclasses import replace
def with_bands(engine, layout, hidden):
    return [s if layout.is_exact(s.branch) else replace(s, error=0.3) for s in engine.score(layout, hidden)[:len(layout.placed)]]
