model: {embedding-dim: 4, encoder-units: 2, decoder-units: 4}
train: {epochs: 2, batch-size: 2, dropout: 0}
