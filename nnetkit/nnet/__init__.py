"""Networks: descriptors, nodes, components, configs and edits."""
