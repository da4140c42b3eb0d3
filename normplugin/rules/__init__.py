"""Rewrite rules. Each is a pure function giving a patch, a refusal with its reason, or nothing.

Three more were each timed on one block with random weights, built to favour them, and left out.
The figures are the block's speed-ups on the two runtimes.

- Centring the weights before a layer norm makes it an RMS norm (1.01 and 1.10). That needs a dense
  layer straight before it, where transformers have a residual Add and ConvNeXt a depthwise Conv.
- Applying a norm's statistics after the next layer spares a pass over the wider tensor, but is
  slower (0.57 and 0.79), and cancels at large means.
- A shift before padding can become a bias map (0.83 and 0.96). That is as large as the tensor, so
  it reads more memory than the shift did, and it freezes the input's size.
"""
