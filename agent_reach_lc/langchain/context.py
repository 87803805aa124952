"""What the adapters read from a LangChain config."""

from agent_reach_lc.run_config import caller_of, can_interrupt, node_execution, with_units

__all__ = ["caller_of", "can_interrupt", "node_execution", "with_units"]
