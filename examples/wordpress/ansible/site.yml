- hosts: all
  gather_facts: false
  tasks:
    - name: Download WordPress
      ansible.builtin.get_url:
        url: "{{ release.url }}"
        checksum: "sha1:{{ release.sha1 }}"
        dest: /srv/wordpress.tar.gz

    - name: Unpack WordPress
      ansible.builtin.unarchive:
        src: /srv/wordpress.tar.gz
        remote_src: true
        dest: /srv
        extra_opts: [--no-same-owner]

    - name: Write the configuration
      ansible.builtin.template:
        src: "{{ item.src }}"
        dest: "{{ item.dest }}"
        group: "{{ item.group | default('root') }}"
        mode: "640"
      loop:
        - { src: wp-config.php.j2, dest: /srv/wordpress/wp-config.php, group: www-data }
        - { src: nginx.conf.j2, dest: /etc/nginx/sites-available/default }
        - { src: rclone.conf.j2, dest: /etc/rclone.conf }
        - { src: uploads.service, dest: /etc/systemd/system/uploads.service }

    - name: Start the services
      ansible.builtin.systemd:
        name: "{{ item }}"
        state: restarted
        enabled: true
      loop: [uploads, nginx]

    - name: Create the site if the database is empty
      ansible.builtin.command:
        cmd: runuser -u www-data php
        stdin: "{{ lookup('template', 'install.php.j2') }}"
      register: install
      changed_when: "'created' in install.stdout"
