"""Brings the files of a host's proxy, relay or connector up to date, or proves that they work."""

from pathlib import Path

from ..module_utils.contract import operations
from ..module_utils.contract.access import ProveRequest, PublicationStatus, PublishReply, PublishRequest, Service
from ..module_utils.contract.words import FreeForm
from ..plugin_utils.access import publishing
from ..plugin_utils.access.network import Network
from ..plugin_utils.access.publication import Publication
from ..plugin_utils.action_base import Diff, KitAction, TaskResult
from ..plugin_utils.planning.fleet import HostPlan
from ..plugin_utils.runs import publishers
from ..plugin_utils.runs.terms import Mode


class ActionModule(KitAction):
    def publish(self, made: Publication, network: Network) -> Diff | None:
        """Bring one service's files up to date, and say how they changed, if they did."""
        facts = network.access(self.host)
        status: PublicationStatus = facts["bundles"][made.service]
        if made.is_current(status):
            return None
        if self.dry:
            reply = PublishReply(changed=True, status={**status, "version": made.version, "intact": True})
        else:
            request = PublishRequest(
                service=made.service,
                files=made.files,
                version=made.version,
                summary=made.summary,
                peers=made.peers,
                secrets=made.secrets,
            )
            reply = self.call(operations.PUBLISH, request)
        facts["bundles"][made.service] = reply["status"]
        self.state.access[self.host] = facts
        if not reply["changed"]:
            return None
        self.state.note(self.host, f"{'would publish' if self.dry else 'published'} its {made.service}")
        return Diff(before=status["summary"], after=made.summary)

    def prove(self, made: Publication, host: HostPlan, network: Network) -> None:
        # A gateway's replicas and a relay's tunnels may have restarted, though its own files are the same.
        is_due = made.service != Service.CONNECTOR or not publishing.is_proven(made, host, network)
        if is_due and not self.dry and made.is_current(network.access(self.host)["bundles"][made.service]):
            request: ProveRequest = {
                **publishing.proof(made, host, network),
                "service": made.service,
                "secrets": {name: text for name, text in made.proof_secrets.items() if text},
            }
            self.warn(*self.call(operations.PROVE, request).get("warnings", []))

    def act(self, args: FreeForm) -> TaskResult:
        host, network, diffs = self.own_plan(), publishers.network_of(self.state), []
        services = [each for each in publishers.wanted(host, self.state) if each in args["services"]]
        if self.state.fleet["mode"] == Mode.ROLLBACK:
            # The others would be made from the inventory's models.
            services = [each for each in services if each == Service.PROXY]
        if self.state.halted or self.state.fleet["mode"] == Mode.ROLLBACK:
            # Neither sets up what is not there yet.
            services = [each for each in services if network.access(self.host)["bundles"][each]["version"]]
        for service in services:
            made = publishing.publication(service, host, network, Path(self.state.fleet["folder"]))
            if made and args.get("prove"):
                self.prove(made, host, network)
            elif made and (diff := self.publish(made, network)):
                diffs.append(diff)
        if diffs and self.shows_diff:
            return {"changed": True, "diff": diffs}
        return {"changed": bool(diffs)}
