"""moto's EC2 and load balancers, with public addresses that lie in the lab and behave as AWS documents them.

Usage: ec2.py FIRST-PUBLIC-ADDRESS. It prints its port, and GET /lab gives what the lab has to follow.
"""

import ipaddress
import itertools
import json
import logging
import sys

from moto.ec2.models import ec2_backends, elastic_ip_addresses, elastic_network_interfaces
from moto.ec2.models.elastic_ip_addresses import ElasticAddressBackend
from moto.ec2.models.instances import Instance
from moto.elbv2.models import ELBv2Backend, FakeTargetGroup, elbv2_backends
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

addresses = (str(ipaddress.ip_address(sys.argv[1]) + offset) for offset in itertools.count())
elastic_ip_addresses.random_ip = elastic_network_interfaces.random_public_ip = lambda: next(addresses)

moto_associate = ElasticAddressBackend.associate_address
moto_terminate = Instance.terminate
moto_create_balancer = ELBv2Backend.create_load_balancer
moto_deregister = FakeTargetGroup.deregister


def associate(backend, *args, **kwargs):
    """The instance that loses an Elastic IP gets a fresh address. In moto it would go on showing the Elastic IP."""
    holders = {address: address.eni for address in backend.addresses}
    address = moto_associate(backend, *args, **kwargs)
    former = holders[address]
    if former and former is not address.eni:
        former.public_ip = None
        former.check_auto_public_ip()
    return address


def terminate(instance):
    """A terminated instance loses its Elastic IP. In moto it would keep it."""
    for address in instance.ec2_backend.addresses:
        if address.instance is instance:
            instance.ec2_backend.disassociate_address(address=address.public_ip)
    return moto_terminate(instance)


def create_balancer(backend, *args, **kwargs):
    """Its DNS name is an address, so that no client needs a resolver."""
    balancer = moto_create_balancer(backend, *args, **kwargs)
    balancer.dns_name = next(addresses)
    return balancer


def deregister(group, targets):
    """AWS's reference says that deregistering a target which is not registered succeeds. moto refuses."""
    moto_deregister(group, [target for target in targets if target["Id"] in group.targets])


ELBv2Backend.create_load_balancer = create_balancer
FakeTargetGroup.deregister = deregister
ElasticAddressBackend.associate_address = associate
Instance.terminate = terminate


def describe_instance(instance):
    key = instance.ec2_backend.key_pairs.get(instance.key_name)
    material = key and key.material_public
    return {
        "id": instance.id,
        "name": next((tag["value"] for tag in instance.get_tags() if tag["key"] == "Name"), instance.id),
        "image": instance.image_id,
        "publicIp": instance.public_ip,
        "sshKeys": [material.decode() if isinstance(material, bytes) else material] if key else [],
        "userData": instance.user_data.decode() if instance.user_data else "",
    }


def describe_targets(region):
    return [
        {
            "id": f"{region.load_balancers[arn].name} {group.name} {instance}",
            "loadBalancerId": region.load_balancers[arn].name,
            "serverId": instance,
            "port": int(target["Port"] or group.port),
            "drainMs": 1000 * int(group.attributes["deregistration_delay.timeout_seconds"]),
        }
        for group in region.target_groups.values()
        for arn in set(group.load_balancer_arns) & set(region.load_balancers)
        for instance, target in group.targets.items()
    ]


def inventory():
    balancing = [backend for account in elbv2_backends.values() for backend in account.values()]
    regions = [backend for account in ec2_backends.values() for backend in account.values()]
    instances = [instance for region in regions for instance in region.all_instances()]
    return {
        "instances": [describe_instance(instance) for instance in instances if instance._state.name != "terminated"],
        "images": [
            {"id": image.id, "name": image.name, "serverId": image.instance_id}
            for region in regions
            for image in region.amis.values()
            if image.instance_id
        ],
        "addresses": [
            {"id": address.id, "address": address.public_ip, "serverId": address.instance and address.instance.id}
            for region in regions
            for address in region.addresses
        ],
        "balancers": [
            {"id": balancer.name, "address": balancer.dns_name}
            for region in balancing
            for balancer in region.load_balancers.values()
        ],
        "targets": [target for region in balancing for target in describe_targets(region)],
    }


moto = DomainDispatcherApplication(create_backend_app)


def application(environ, respond):
    if environ["PATH_INFO"] != "/lab":
        return moto(environ, respond)
    respond("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(inventory()).encode()]


logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = make_server("127.0.0.1", 0, application)
print(f"port {server.port}", flush=True)
server.serve_forever()
