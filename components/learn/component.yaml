# PIPELINE DEFINITION
# Name: learn
# Description: Adds one batch to the ensemble in `model`, or starts one.
# Inputs:
#    dataset: system.Dataset
#    model: system.Model
#    run: str
#    spec: str [Default: '{}']
#    stage: str
#    store: str
# Outputs:
#    metrics: system.Metrics
#    result: system.Model
components:
  comp-learn:
    executorLabel: exec-learn
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
          isOptional: true
        model:
          artifactType:
            schemaTitle: system.Model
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
    exec-learn:
      container:
        args:
        - task
        - stage
        - --store
        - '{{$.inputs.parameters[''store'']}}'
        - --run
        - '{{$.inputs.parameters[''run'']}}'
        - --kind
        - learn
        - --result
        - '{{$.outputs.artifacts[''result''].path}}'
        - --kubeflow
        - '{{$}}'
        command:
        - resladder
        image: resladder-train:0.1.0
pipelineInfo:
  name: learn
root:
  dag:
    outputs:
      artifacts:
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: learn
        result:
          artifactSelectors:
          - outputArtifactKey: result
            producerSubtask: learn
    tasks:
      learn:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-learn
        inputs:
          artifacts:
            dataset:
              componentInputArtifact: dataset
            model:
              componentInputArtifact: model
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
          name: learn
  inputDefinitions:
    artifacts:
      dataset:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
        isOptional: true
      model:
        artifactType:
          schemaTitle: system.Model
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
