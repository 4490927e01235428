"""Makes one short call to a host, and prints any text that comes back."""

import textwrap

from ..module_utils.contract.legacy import Doc
from ..plugin_utils.action_base import KitAction

CHANGING = {"daemon_json", "unlock", "await_servers", "make_identity", "make_tunnel_key", "end_tunnels"}


class ActionModule(KitAction):
    def act(self, args: Doc) -> Doc:
        if self.dry and args["name"] in CHANGING:
            return {"changed": args["name"] not in ("unlock", "await_servers")}
        reply = self.call(args["name"], args.get("request", {}))
        if "texts" in reply:
            blocks = [f"{self.host}, {title}:\n{textwrap.indent(text, '  ')}" for title, text in reply["texts"].items()]
            self.say("\n".join(blocks) or f"{self.host}: nothing to show")
        return {"changed": reply.get("changed", False)}
