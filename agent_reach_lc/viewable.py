"""What makes an object show itself in a notebook."""


class Viewable:
    __slots__ = ()

    def _repr_html_(self) -> str:
        # The one import that runs upward: the notebook calls this from above, and nothing in the package does.
        from agent_reach_lc.display.views import html_of

        return html_of(self)
