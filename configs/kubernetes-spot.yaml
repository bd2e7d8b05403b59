# A training job for spot nodes, whose disks vanish with them, for Kubernetes 1.29 or later. Fill in
# the bucket, and the image, which must have fermata and rclone on its PATH, and /input/train.yml.
# The secret has AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION. See docs/guides/spot.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: fermata
spec:
  podReplacementPolicy: Failed # By default a replacement starts while its predecessor still uploads.
  backoffLimit: 6 # For real failures, such as a bucket that can't be reached at the start.
  podFailurePolicy:
    rules: # The first that matches wins.
      - action: FailJob # Bad input.
        onExitCodes: { containerName: trainer, operator: In, values: [2] }
      - action: Ignore # Stopped, with or without its last upload.
        onExitCodes: { containerName: trainer, operator: In, values: [75, 143] }
      - action: Ignore # Evicted, or lost with its node, even without a save.
        onPodConditions: [{ type: DisruptionTarget, status: "True" }]
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 120 # Keep both --grace options below it.
      containers:
        - name: trainer
          image: YOUR-IMAGE
          workingDir: /work
          command: [fermata, run, --grace, "117", --]
          args:
            - fermata
            - --config=/input/train.yml
            - --mirror=s3://YOUR-BUCKET/run1
            - --preemption-notice=aws
            - --grace=115
            - --stop-exit-code=143
          envFrom:
            - secretRef: { name: fermata-bucket }
          resources:
            limits: { cpu: "8", memory: 16Gi } # For GPUs, add nvidia.com/gpu, and --devices=all above.
          volumeMounts:
            - { name: work, mountPath: /work }
      volumes:
        - name: work
          emptyDir: {}
