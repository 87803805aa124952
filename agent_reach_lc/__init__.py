"""Tools declared once, for LangChain and CrewAI."""
