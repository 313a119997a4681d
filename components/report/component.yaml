# PIPELINE DEFINITION
# Name: report
# Description: Compares the trials that the spec lists. Run it `.after` their evaluations.
# Inputs:
#    run: str
#    spec: str [Default: '{}']
#    stage: str [Default: 'report']
#    store: str
# Outputs:
#    metrics: system.Metrics
#    result: system.HTML
components:
  comp-report:
    executorLabel: exec-report
    inputDefinitions:
      parameters:
        run:
          parameterType: STRING
        spec:
          defaultValue: '{}'
          isOptional: true
          parameterType: STRING
        stage:
          defaultValue: report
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
            schemaTitle: system.HTML
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-report:
      container:
        args:
        - task
        - stage
        - --store
        - '{{$.inputs.parameters[''store'']}}'
        - --run
        - '{{$.inputs.parameters[''run'']}}'
        - --kind
        - report
        - --result
        - '{{$.outputs.artifacts[''result''].path}}'
        - --kubeflow
        - '{{$}}'
        command:
        - resladder
        image: resladder-train:0.1.0
pipelineInfo:
  name: report
root:
  dag:
    outputs:
      artifacts:
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: report
        result:
          artifactSelectors:
          - outputArtifactKey: result
            producerSubtask: report
    tasks:
      report:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-report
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
          name: report
  inputDefinitions:
    parameters:
      run:
        parameterType: STRING
      spec:
        defaultValue: '{}'
        isOptional: true
        parameterType: STRING
      stage:
        defaultValue: report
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
          schemaTitle: system.HTML
          schemaVersion: 0.0.1
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
