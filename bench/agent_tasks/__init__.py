"""The parts of bench/agents.py."""
