set(rest x2x9x21)
accepts(--kind gru --activations f32 --precision normwise --threads 2 3x20x9x21)

rejects("bad --kind" --kind elman 3x4x5x6)
rejects("needs a shape" --kind gru)
