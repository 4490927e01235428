"""Brings the files of a host's proxy, relay or connector up to date, or proves that they work."""

from ..module_utils.contract.legacy import Doc
from ..plugin_utils.access import publishing
from ..plugin_utils.access.network import Bundle, Network
from ..plugin_utils.action_base import KitAction
from ..plugin_utils.planning.fleet import HostPlan


class ActionModule(KitAction):
    def publish(self, made: Bundle, network: Network) -> Doc:
        facts = network.access(self.host)
        status = facts["bundles"][made.service]
        if publishing.is_current(made, status):
            return {}
        reply = {"changed": True, "status": {**status, "version": made.version, "intact": True}}
        if not self.dry:
            request = {key: getattr(made, key) for key in ("service", "files", "version", "summary", "peers")}
            reply = self.call("publish", request, made.secrets)
        facts["bundles"][made.service] = reply["status"]
        self.state.put("access", self.host, facts)
        note = f"{'would publish' if self.dry else 'published'} its {made.service}"
        if reply["changed"] and note not in self.state.get("notes", self.host).get("notes", []):
            self.state.note(self.host, note)
        return {"changed": reply["changed"], "diff": {"before": status["summary"], "after": made.summary}}

    def prove(self, made: Bundle, host: HostPlan, network: Network) -> Doc:
        # A gateway's replicas and a relay's tunnels may have restarted, though its own files are the same.
        is_due = made.service != "connector" or publishing.needs_proof(made.service, host, network)
        if is_due and not self.dry and publishing.is_current(made, network.access(self.host)["bundles"][made.service]):
            request = {"service": made.service, **publishing.proof(made, host, network)}
            self.call("prove", request, {name: text for name, text in made.proof_secrets.items() if text})
        return {}

    def act(self, args: Doc) -> Doc:
        host, network, results = self.own_plan(), Network(self.state), []
        services = [each for each in publishing.wanted(host, self.state) if each in args["services"]]
        if self.state.halted or self.state.fleet["mode"] == "rollback":
            # Neither sets up what is not there yet.
            services = [each for each in services if network.access(self.host)["bundles"][each]["version"]]
        for service in services:
            if made := publishing.bundle(service, host, network):
                results.append(self.prove(made, host, network) if args.get("prove") else self.publish(made, network))
        diffs = [each["diff"] for each in results if "diff" in each and self._task.diff]
        return {"changed": any(each.get("changed") for each in results), **({"diff": diffs} if diffs else {})}
