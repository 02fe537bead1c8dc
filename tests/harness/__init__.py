"""What the tests are made of: a strict scripted provider, a plain agent, and the real binary between them."""
