"""What every layer stands on: messages, the executor, SQL files, and data as blocks."""
