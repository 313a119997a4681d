# PIPELINE DEFINITION
# Name: weights
# Description: Finds the pretrained weights that the spec names in the store.
# Inputs:
#    run: str
#    spec: str [Default: '{}']
#    stage: str
#    store: str
# Outputs:
#    metrics: system.Metrics
#    result: system.Model
components:
  comp-weights:
    executorLabel: exec-weights
    inputDefinitions:
      parameters:
        run:
          parameterType: STRING
        spec:
          defaultValue: '{}'
          isOptional: true
          parameterType: STRING
        stage:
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
            schemaTitle: system.Model
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-weights:
      container:
        args:
        - task
        - stage
        - --store
        - '{{$.inputs.parameters[''store'']}}'
        - --run
        - '{{$.inputs.parameters[''run'']}}'
        - --kind
        - weights
        - --result
        - '{{$.outputs.artifacts[''result''].path}}'
        - --kubeflow
        - '{{$}}'
        command:
        - resladder
        image: resladder-dataset:0.1.0
pipelineInfo:
  name: weights
root:
  dag:
    outputs:
      artifacts:
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: weights
        result:
          artifactSelectors:
          - outputArtifactKey: result
            producerSubtask: weights
    tasks:
      weights:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-weights
        inputs:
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
          name: weights
  inputDefinitions:
    parameters:
      run:
        parameterType: STRING
      spec:
        defaultValue: '{}'
        isOptional: true
        parameterType: STRING
      stage:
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
          schemaTitle: system.Model
          schemaVersion: 0.0.1
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
