"""Training the WZ models: the weights on the amplitudes, and the discriminant on events."""
