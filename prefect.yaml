# The whole job on work pools. docs/clusters.md says how to deploy it.
name: she

# SHE is installed on each worker, so there is no code to pull.
pull: []

# Leave `working_dir` unset. Prefect imports from the folder in which a run starts, by default a new and empty one.
definitions:
  cpu: &cpu
    name: she-cpu
  gpu: &gpu
    name: she-gpu

deployments:
  - name: nightly
    entrypoint: flows.pipeline.pipeline
    work_pool: *cpu
    # A flow run holds a place in the pool while it waits for its stages. Two of them could leave no place for a stage.
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    schedules:
      - cron: "0 2 * * *"
    parameters:
      sources: ["{{ $SHE_SOURCE }}"]
      # An s3:// URL, or a folder that every worker sees under the same path.
      workspace: "{{ $SHE_WORKSPACE }}"
      preset: quick
      settings: {train.warm_start: true}
      on_work_pools: true

  - {name: preprocess, entrypoint: flows.pipeline.stage, work_pool: *cpu}
  - {name: train, entrypoint: flows.pipeline.stage, work_pool: *gpu}
  - {name: evaluate, entrypoint: flows.pipeline.stage, work_pool: *gpu}
  - {name: report, entrypoint: flows.pipeline.stage, work_pool: *cpu}
