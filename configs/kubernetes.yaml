# A training job that outlasts evictions, for Kubernetes 1.29 or later. Fill in the image, which must
# have fermata on its PATH, and the claim, which holds train.yml and the run.
# To pause it, create /data/STOP. To go on, remove that, and delete and apply the Job again.
apiVersion: batch/v1
kind: Job
metadata:
  name: fermata
spec:
  # By default a replacement starts while its predecessor is still saving.
  podReplacementPolicy: Failed
  backoffLimit: 3 # For real failures. A stop doesn't count, but lengthens the wait for a new pod.
  podFailurePolicy:
    rules: # The first that matches wins.
      - action: FailJob # Bad input, or the stop file.
        onExitCodes: { containerName: trainer, operator: In, values: [2, 3] }
      - action: Ignore # Stopped and saved. With 75, the save has not reached a --mirror.
        onExitCodes: { containerName: trainer, operator: In, values: [75, 143] }
      - action: Ignore # Evicted, or lost with its node, even without a save.
        onPodConditions: [{ type: DisruptionTarget, status: "True" }]
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 30 # Keep the launcher's --grace below it.
      containers:
        - name: trainer
          image: YOUR-IMAGE
          workingDir: /data
          command: [fermata, run, --grace, "25", --]
          args:
            - fermata
            - --config=train.yml
            - --stop-exit-code=143
            - --stop-file=STOP
            - --stop-file-exit-code=3
          resources:
            limits: { cpu: "8", memory: 16Gi } # For GPUs, add nvidia.com/gpu, and --devices=all above.
          volumeMounts:
            - { name: data, mountPath: /data }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: YOUR-CLAIM }
