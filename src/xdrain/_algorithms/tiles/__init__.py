"""What every algorithm builds on: tiles, their neighbours, and the contract with the engine."""
