"""The tabs and their controls. They display the controllers' state and pass input to them."""
