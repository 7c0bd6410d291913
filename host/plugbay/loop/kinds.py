"""Which class holds a conversation on each track."""

import plugbay


def on_track(track: str) -> "type[plugbay.Conversation] | type[plugbay.CloudConversation]":
    """Only the one that is asked for is imported."""
    return plugbay.CloudConversation if track == "cloud" else plugbay.Conversation
