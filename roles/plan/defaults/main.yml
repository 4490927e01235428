---
# The defaults of the sparkfleet_ variables are in the schema, where `sparkfleet plan` sees them too.
plan_mode: deploy
plan_scope: all
plan_upgrade: [images]
plan_locked: false
plan_options: {}
