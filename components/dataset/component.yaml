# PIPELINE DEFINITION
# Name: dataset
# Description: Decodes the images at `source`, and stores them at each of the spec's sizes.
# Inputs:
#    run: str
#    source: str [Default: '']
#    spec: str [Default: '{}']
#    stage: str [Default: 'dataset']
#    store: str
# Outputs:
#    metrics: system.Metrics
#    result: system.Dataset
components:
  comp-dataset:
    executorLabel: exec-dataset
    inputDefinitions:
      parameters:
        run:
          parameterType: STRING
        source:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        spec:
          defaultValue: '{}'
          isOptional: true
          parameterType: STRING
        stage:
          defaultValue: dataset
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
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-dataset:
      container:
        args:
        - task
        - stage
        - --store
        - '{{$.inputs.parameters[''store'']}}'
        - --run
        - '{{$.inputs.parameters[''run'']}}'
        - --kind
        - dataset
        - --result
        - '{{$.outputs.artifacts[''result''].path}}'
        - --kubeflow
        - '{{$}}'
        command:
        - resladder
        image: resladder-dataset:0.1.0
pipelineInfo:
  name: dataset
root:
  dag:
    outputs:
      artifacts:
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: dataset
        result:
          artifactSelectors:
          - outputArtifactKey: result
            producerSubtask: dataset
    tasks:
      dataset:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-dataset
        inputs:
          parameters:
            run:
              componentInputParameter: run
            source:
              componentInputParameter: source
            spec:
              componentInputParameter: spec
            stage:
              componentInputParameter: stage
            store:
              componentInputParameter: store
        taskInfo:
          name: dataset
  inputDefinitions:
    parameters:
      run:
        parameterType: STRING
      source:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      spec:
        defaultValue: '{}'
        isOptional: true
        parameterType: STRING
      stage:
        defaultValue: dataset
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
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
