"""What an analyst's assistant may ask, over the Model Context Protocol. Nothing here writes, or reaches a warehouse."""
