network: frozen.xconfig
units: words
features: {type: existing}
train: {epochs: 2, valid-share: 0}
