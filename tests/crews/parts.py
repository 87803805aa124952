"""Parts of crews, and a script for several agents at once."""

import json

NO_RETRIES = {"crewai": {"max_retry_limit": 0}}


def run(crew, inputs=None, **options):
    crew.kickoff(inputs, **options)
    return crew.last_run


def role_of(request):
    return request["messages"][0]["content"].removeprefix("You are ").split(".")[0].strip()


def by_role(**moves):
    """Each role plays its own moves in turn, and repeats the last."""
    left = {role: list(own) if isinstance(own, tuple) else [own] for role, own in moves.items()}

    def play(request):
        own = left[role_of(request).replace(" ", "_")]
        move = own.pop(0) if len(own) > 1 else own[0]
        move = move(request) if callable(move) else move
        return json.dumps(move) if isinstance(move, dict) else move

    return play


def seen_by(model, role):
    """All that one role's model was sent."""
    sent = [request["messages"] for request in model.requests if role_of(request) == role]
    assert sent, f"{role} was never asked"
    return "\n".join(str(message.get("content")) for messages in sent for message in messages)


def agent(capability="Helps.", **keys):
    return {"capability": capability, **keys}


def task(agent_id, description="Do it.", **keys):
    return {"description": description, "agent": agent_id, **keys}
