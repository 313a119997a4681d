# PIPELINE DEFINITION
# Name: timing
# Description: Times the steps of the spec's rungs, turn about.
# Inputs:
#    dataset: system.Dataset
#    run: str
#    spec: str [Default: '{}']
#    stage: str [Default: 'timing']
#    store: str
# Outputs:
#    metrics: system.Metrics
#    result: system.Artifact
components:
  comp-timing:
    executorLabel: exec-timing
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
          isOptional: true
      parameters:
        run:
          parameterType: STRING
        spec:
          defaultValue: '{}'
          isOptional: true
          parameterType: STRING
        stage:
          defaultValue: timing
          isOptional: true
          parameterType: STRING
        store:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        result:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-timing:
      container:
        args:
        - task
        - stage
        - --store
        - '{{$.inputs.parameters[''store'']}}'
        - --run
        - '{{$.inputs.parameters[''run'']}}'
        - --kind
        - timing
        - --result
        - '{{$.outputs.artifacts[''result''].path}}'
        - --kubeflow
        - '{{$}}'
        command:
        - resladder
        image: resladder-train:0.1.0
pipelineInfo:
  name: timing
root:
  dag:
    outputs:
      artifacts:
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: timing
        result:
          artifactSelectors:
          - outputArtifactKey: result
            producerSubtask: timing
    tasks:
      timing:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-timing
        inputs:
          artifacts:
            dataset:
              componentInputArtifact: dataset
          parameters:
            run:
              componentInputParameter: run
            spec:
              componentInputParameter: spec
            stage:
              componentInputParameter: stage
            store:
              componentInputParameter: store
        taskInfo:
          name: timing
  inputDefinitions:
    artifacts:
      dataset:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
        isOptional: true
    parameters:
      run:
        parameterType: STRING
      spec:
        defaultValue: '{}'
        isOptional: true
        parameterType: STRING
      stage:
        defaultValue: timing
        isOptional: true
        parameterType: STRING
      store:
        parameterType: STRING
  outputDefinitions:
    artifacts:
      metrics:
        artifactType:
          schemaTitle: system.Metrics
          schemaVersion: 0.0.1
      result:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
